"""The search: its study, the questions that it puts to a lab, and the choice of its winner."""
