"""Stand-ins for what `warmline agent` needs a GPU for: the driver's NVML library, and a device plugin."""
