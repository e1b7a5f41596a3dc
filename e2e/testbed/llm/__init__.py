"""A stand-in for vLLM and TensorRT-LLM, which need a GPU: the simulator's engine, in real time, under their names."""
