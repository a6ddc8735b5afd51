# Marks this folder as a project. In a repository of its own it needs no settings.
stages: [dev, staging, prod]
