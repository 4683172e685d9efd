"""The one way to call a child process, and facts about this machine."""
