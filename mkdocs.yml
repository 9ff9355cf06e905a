site_name: jobtide
strict: true
hooks: [scripts/site_hooks.py]
theme: {name: readthedocs, highlightjs: false} # so that the site loads nothing from elsewhere
extra_css: [site.css]
markdown_extensions: [{toc: {permalink: true}}]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: /files/
nav:
  - Start: [index.md, getting-started.md, switching.md]
  - Write a worker: [workers.md]
  - Queues: [Overview: triggers.md, rabbitmq.md, kafka.md, redis.md, other-queues.md, numbers.md, writing-a-trigger.md]
  - Dispatch: [dispatch.md]
  - Warm Jobs: [warm.md]
  - Nodes: [nodes.md]
  - Operate: [troubleshooting.md, deploying.md, clouds.md, observing.md, faults.md, replay.md]
  - Reference: [Fields: reference.md, counting.md, events.md, limits.md, performance.md, architecture.md, testing.md]
