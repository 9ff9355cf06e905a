# A RabbitMQ for trying the examples, in the namespace `default`. It keeps nothing, and its password is public.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rabbitmq
spec:
  selector:
    matchLabels: {app: rabbitmq}
  template:
    metadata:
      labels: {app: rabbitmq}
    spec:
      enableServiceLinks: false
      containers:
        - name: rabbitmq
          image: rabbitmq:4.2
          env:
            - {name: RABBITMQ_DEFAULT_USER, value: user}
            - {name: RABBITMQ_DEFAULT_PASS, value: password}
          readinessProbe:
            tcpSocket: {port: 5672}
---
apiVersion: v1
kind: Service
metadata:
  name: rabbitmq
spec:
  selector: {app: rabbitmq}
  ports:
    - {name: amqp, port: 5672}
