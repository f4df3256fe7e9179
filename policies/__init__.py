"""What a project allows. Decides without Docker, git or network."""
