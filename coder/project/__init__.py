"""A repository with its policy, the user's consent and its environment."""
