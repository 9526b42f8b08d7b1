# A server in the background, a client that uses it, and a report that runs whatever happens.
apiVersion: batchwarden.dev/v1alpha1
kind: BatchJob
metadata:
  name: steps
spec:
  task:
    image: python:3.13-slim
    memory: 4Gi
    sharedMemory: 1Gi
    env:
      - {name: PORT, value: "8000"}
    steps:
      - name: serve
        script: exec python -m http.server --bind 127.0.0.1 --directory /usr/share/doc "$PORT"
        background: true
      - name: fetch
        image: curlimages/curl:8.11.1
        script: curl --fail --retry 10 --retry-connrefused --header "X-Token:$TOKEN" "http://127.0.0.1:$PORT/"
        env:
          - {name: TOKEN, secretManager: projects/acme-ml/secrets/token/versions/latest}
        timeout: 20m
      - name: report
        onVM: true
        script: df -h; free -m
        alwaysRun: true
        ignoreFailure: true
