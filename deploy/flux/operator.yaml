# Installs the operator from your copy of this repository.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: batchwarden
  namespace: flux-system
spec:
  url: https://git.example.com/platform/batchwarden.git
  ref: {branch: main}
  interval: 10m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: batchwarden
  namespace: flux-system
spec:
  releaseName: batchwarden
  targetNamespace: batchwarden
  interval: 10m
  chart:
    spec:
      chart: ./charts/batchwarden
      sourceRef: {kind: GitRepository, name: batchwarden}
      reconcileStrategy: Revision
  install: {createNamespace: true}
  # Lets the first install see the CRDs that it has just made, and so make the default class.
  persistentClient: false
  values:
    installationId: prod-eu
    image: {repository: us-docker.pkg.dev/acme/tools/batchwarden}
    # On GKE. Elsewhere, write credentialsSecret in its place.
    google: {serviceAccount: batchwarden@acme-batch.iam.gserviceaccount.com}
