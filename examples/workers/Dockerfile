# docker build -t jobtide-examples:1 examples/workers
FROM python:3.11-slim
RUN pip install --no-cache-dir 'aio-pika>=10.2,<11' 'aiokafka>=0.15,<0.16'
WORKDIR /app
COPY *.py ./
ENV PYTHONUNBUFFERED=1
USER 65532:65532
