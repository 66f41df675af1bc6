"""What plays policies: the agent, the simulator and replay; and the files that they keep."""
