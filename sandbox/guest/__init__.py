"""The program that is PID 1 in every sandbox. Standard library only: it runs on the base image's Python."""
