"""Models of other autoscalers' published rules, at their default timings. They are not the programs themselves."""
