"""Runs the Lua that we ship as Argo CD does, but with no library at all."""

import json

import yaml

from tests.deploy.programs import DEPLOY, run

_SETTINGS = yaml.safe_load((DEPLOY / "argocd" / "argocd-cm.yaml").read_text())["data"]

_HOST = r"""
local function json(value)
  if type(value) == "string" then
    return '"' .. string.gsub(value, '[%c"\\]', function(c) return string.format("\\u%04x", string.byte(c)) end) .. '"'
  elseif type(value) ~= "table" then
    return tostring(value)
  end
  local parts, is_list = {}, value[1] ~= nil or next(value) == nil
  for key, item in pairs(value) do
    parts[is_list and key or #parts + 1] = (is_list and "" or json(key) .. ":") .. json(item)
  end
  return (is_list and "[" or "{") .. table.concat(parts, ",") .. (is_list and "]" or "}")
end
debug.setmetatable("", nil)  -- or a string's methods would lead to the library
print(json(setfenv(assert(loadstring(script)), {obj = obj})()))
"""


def _literal(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[ {_literal(key)} ]={_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(_literal, value)) + "}"
    return f"[====[\n{value}]====]" if isinstance(value, str) else json.dumps(value)


def lua(script, obj, **options):
    return run("lua", "-", stdin=f"local script, obj = {_literal(script)}, {_literal(obj)}\n{_HOST}", **options)


def _setting(topic, obj):
    return _SETTINGS[f"resource.customizations.{topic}.batchwarden.dev_{obj['kind']}"]


def health(obj):
    return json.loads(lua(_setting("health", obj), obj).stdout)


def offered(obj):
    actions = yaml.safe_load(_setting("actions", obj))
    found = json.loads(lua(actions["discovery.lua"], obj).stdout)
    assert found.keys() == {action["name"] for action in actions["definitions"]}
    return {name for name, action in found.items() if not action["disabled"]}


def _with_maps_restored(new, old, is_list_item=False):
    """Lua writes an empty table as []. Argo CD puts the old map back where it was a map's value, but not a list's."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: _with_maps_restored(value, old.get(key)) for key, value in new.items()}
    if isinstance(new, list) and isinstance(old, list):
        return [_with_maps_restored(*pair, is_list_item=True) for pair in zip(new, old, strict=True)]
    return old if new == [] and isinstance(old, dict) and not is_list_item else new


def _changes(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _changes(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}


def patch_for(name, obj):
    """The merge patch that Argo CD would send. It sends any part under `status` to that subresource."""
    actions = yaml.safe_load(_setting("actions", obj))["definitions"]
    (script,) = (action["action.lua"] for action in actions if action["name"] == name)
    return _changes(obj, _with_maps_restored(json.loads(lua(script, obj).stdout), obj))
