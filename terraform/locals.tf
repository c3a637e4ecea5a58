locals {
  prefix      = "mayfly-${var.name}"
  home_region = var.regions[0]
  labels      = { mayfly-deployment = var.name, managed-by = "mayfly" }

  catalog         = jsondecode(file("${path.module}/../internal/core/placement/catalog.json"))
  catalog_regions = sort(distinct(flatten([for machine in local.catalog.machines : keys(machine.regions)])))

  # The zones of the enabled regions that sell each family, by region. A family that none sells is absent.
  machines_by_family = { for machine in local.catalog.machines : machine.family => machine... if length(setintersection(var.regions, keys(machine.regions))) > 0 }
  family_zones = {
    for family, machines in local.machines_by_family : family => {
      for region in setintersection(var.regions, flatten([for machine in machines : keys(machine.regions)])) :
      region => distinct(flatten([for machine in machines : try(machine.regions[region].zones, [])]))
    }
  }

  member_pattern     = "^((user|group|serviceAccount):[^@ ]+@[^@ ]+|domain:[^@ ]+|principal(Set)?://.+)$"
  repository_pattern = "^(?P<location>[a-z0-9-]+)-docker\\.pkg\\.dev/(?P<project>[^/]+)/(?P<name>[^/]+)$"

  # A deleted custom role, identity pool or pool provider blocks its ID for weeks. Each therefore
  # ends its ID with the time of the plan that creates it, and ignores later changes to the ID.
  fresh_suffix = formatdate("YYMMDDhhmmss", plantimestamp())
}
