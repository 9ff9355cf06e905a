"""The `external` and `external-push` triggers, which ask a scaler that was written for KEDA."""
