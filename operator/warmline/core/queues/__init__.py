"""Step 5: what the pods' queues show, whatever the learned capacity says."""
