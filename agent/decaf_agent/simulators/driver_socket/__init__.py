"""The socket through which host commands and the library reach the agent."""
