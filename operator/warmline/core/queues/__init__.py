"""What the pods' queues show, whatever the learned capacity says."""
