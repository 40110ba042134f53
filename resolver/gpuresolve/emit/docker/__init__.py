"""Write a Dockerfile, and choose its base image."""
