"""The steps in the life of an attempt. With `state`, this is the only part of the policy that changes a status."""
