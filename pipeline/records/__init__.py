"""What the core knows of outside objects: small, frozen and free of credentials and templates."""
