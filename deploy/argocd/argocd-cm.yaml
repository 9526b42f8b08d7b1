# A patch for Argo CD's own ConfigMap. The scripts use none of Lua's libraries, which Argo CD withholds by default.
#
# Lua can't tell {} from [], so `machines: [{}]` would come out of an action as `[[]]`. Each action guards against that:
# - It gives each entry of `machines` and `steps` the unknown field `keepAsMap`, which the API server drops again.
# - The status may hold the class's default machines, where no field is dropped. The action empties that map, and
#   Argo CD puts back any map that comes out empty.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.batchwarden.dev_BatchJob: |
    local status = obj.status
    if status == nil or status.observedGeneration == -1 then
      return {status = "Progressing", message = "The operator has not seen this job yet. Is it running?"}
    end
    -- After an edit, the status may still describe the run before.
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not seen the latest change yet."}
    end
    local health = {Succeeded = "Healthy", Failed = "Degraded", Cancelled = "Degraded", Suspended = "Suspended"}
    return {status = health[status.phase] or "Progressing", message = status.message}

  resource.customizations.actions.batchwarden.dev_BatchJob: |
    discovery.lua: |
      local status = obj.status or {}
      local ending = {Stopping = true, Succeeded = true, Failed = true, Cancelled = true}
      local over = ending[status.phase] == true
      local held = obj.spec.suspend == true
      return {
        cancel = {disabled = over or status.run == nil},
        suspend = {disabled = over or held},
        resume = {disabled = over or not held},
      }
    definitions:
      - name: cancel
        action.lua: |
          -- The annotation names this run, so it leaves later ones alone and the spec in sync.
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["batchwarden.dev/cancel"] = obj.status.run
          local spec = obj.spec
          for i = 1, #(spec.machines or {}) do spec.machines[i].keepAsMap = true end
          for i = 1, #(spec.task.steps or {}) do spec.task.steps[i].keepAsMap = true end
          local terms = (obj.status or {}).classTerms or {}
          if (terms.defaults or {}).machines then terms.defaults = {} end
          return obj
      - name: suspend
        action.lua: |
          obj.spec.suspend = true
          local spec = obj.spec
          for i = 1, #(spec.machines or {}) do spec.machines[i].keepAsMap = true end
          for i = 1, #(spec.task.steps or {}) do spec.task.steps[i].keepAsMap = true end
          local terms = (obj.status or {}).classTerms or {}
          if (terms.defaults or {}).machines then terms.defaults = {} end
          return obj
      - name: resume
        action.lua: |
          obj.spec.suspend = false
          local spec = obj.spec
          for i = 1, #(spec.machines or {}) do spec.machines[i].keepAsMap = true end
          for i = 1, #(spec.task.steps or {}) do spec.task.steps[i].keepAsMap = true end
          local terms = (obj.status or {}).classTerms or {}
          if (terms.defaults or {}).machines then terms.defaults = {} end
          return obj

  # A schedule is healthy while it can create jobs, however they end.
  resource.customizations.health.batchwarden.dev_CronBatchJob: |
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not seen the latest change yet. Is it running?"}
    end
    local holds = {}
    for i = 1, #(status.conditions or {}) do
      holds[status.conditions[i].type] = status.conditions[i].status == "True"
    end
    local health = "Progressing"
    if holds.Stalled then
      health = "Degraded"
    elseif obj.spec.suspend then
      health = "Suspended"
    elseif holds.Ready then
      health = "Healthy"
    end
    return {status = health, message = status.message}

  resource.customizations.actions.batchwarden.dev_CronBatchJob: |
    discovery.lua: |
      local held = obj.spec.suspend == true
      return {suspend = {disabled = held}, resume = {disabled = not held}}
    definitions:
      - name: suspend
        action.lua: |
          obj.spec.suspend = true
          local spec = obj.spec.jobTemplate.spec
          for i = 1, #(spec.machines or {}) do spec.machines[i].keepAsMap = true end
          for i = 1, #(spec.task.steps or {}) do spec.task.steps[i].keepAsMap = true end
          return obj
      - name: resume
        action.lua: |
          obj.spec.suspend = false
          local spec = obj.spec.jobTemplate.spec
          for i = 1, #(spec.machines or {}) do spec.machines[i].keepAsMap = true end
          for i = 1, #(spec.task.steps or {}) do spec.task.steps[i].keepAsMap = true end
          return obj

  resource.customizations.health.batchwarden.dev_BatchJobClass: |
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not checked the latest change yet. Is it running?"}
    end
    local health = "Progressing"
    for i = 1, #(status.conditions or {}) do
      local condition = status.conditions[i]
      if condition.type == "Ready" then
        health = condition.status == "True" and "Healthy" or "Degraded"
      end
    end
    return {status = health, message = status.message}
