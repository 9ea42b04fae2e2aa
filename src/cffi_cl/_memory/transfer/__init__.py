"""Moving data between the host and a device."""
