"""The drivers: the simulator, the live agent, and replay."""
