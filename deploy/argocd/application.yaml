# Installs the operator from your copy of this repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: batchwarden
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/batchwarden.git
    targetRevision: main
    path: charts/batchwarden
    helm:
      valuesObject:
        installationId: prod-eu
        image: {repository: us-docker.pkg.dev/acme/tools/batchwarden}
        # On GKE. Elsewhere, write credentialsSecret in its place.
        google: {serviceAccount: batchwarden@acme-batch.iam.gserviceaccount.com}
  destination:
    server: https://kubernetes.default.svc
    namespace: batchwarden
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
