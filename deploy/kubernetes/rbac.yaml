apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: run-sandboxes
  namespace: coder
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, delete, deletecollection]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: run-sandboxes
  namespace: coder
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: run-sandboxes
subjects:
  # Name your own group, user or service account.
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: coder-users
