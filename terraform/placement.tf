locals {
  # Compute refuses the policy for N1 and E2.
  compact_families = ["a2-highgpu", "a2-megagpu", "a2-ultragpu", "a3-highgpu", "a3-megagpu", "g2-standard", "g4-standard"]

  # A policy draws all its VMs together, so those that cannot be neighbours do not share one.
  placements = flatten([
    for family in var.compact_placement : [
      for region, zones in local.family_zones[family] : [for zone in zones : { family = family, region = region, zone = zone }]
    ]
  ])
}

resource "google_compute_resource_policy" "compact" {
  for_each = { for placement in local.placements : "${placement.zone}/${placement.family}" => placement }

  project = var.project_id
  region  = each.value.region
  name    = "${local.prefix}-${each.value.family}-${each.value.zone}"

  # With a vm_count, it would work only for exactly that many VMs. A maximum distance is in the beta API alone.
  group_placement_policy {
    collocation = "COLLOCATED"
  }

  depends_on = [time_sleep.apis]
}
