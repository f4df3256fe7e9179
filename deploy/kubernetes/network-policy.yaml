# No traffic at all, DNS included. Granted hosts are reached through coder, over the sandbox's stream.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coder-sandboxes
  namespace: coder
spec:
  podSelector:
    matchLabels:
      dev.coder.kind: sandbox
  policyTypes: [Ingress, Egress]
---
# A canary accepts every pod here, so that only the sandbox's own isolation can stop a connection to it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coder-canaries
  namespace: coder
spec:
  podSelector:
    matchLabels:
      dev.coder.kind: canary
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {}
  egress:
    - to:
        - podSelector:
            matchLabels:
              dev.coder.kind: canary
