"""The `cron` trigger, which reads the clock."""
