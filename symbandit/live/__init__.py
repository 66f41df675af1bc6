"""Live experiments: the agent, many users, and storage."""
