"""The folder that holds stages and manifests. It is the truth; all else is rebuilt from it."""
