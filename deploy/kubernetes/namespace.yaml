apiVersion: v1
kind: Namespace
metadata:
  name: coder
  labels:
    pod-security.kubernetes.io/enforce: restricted
