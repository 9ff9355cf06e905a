"""What users write, as models that validate it and from which the CRDs are made."""
