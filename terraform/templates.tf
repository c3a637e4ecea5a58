module "templates" {
  source = "./modules/templates"

  project_id     = var.project_id
  name           = var.name
  regions        = var.regions
  image          = coalesce(var.image, "projects/${var.project_id}/global/images/family/mayfly")
  worker_account = local.emails.worker
  agent          = module.storage.agent

  public_addresses = var.public_addresses

  extra_networks = { for family in var.gpudirect_networks : family => slice(local.gpudirect_names, 0, local.gpudirect_nics[family]) }
  placement_policies = [
    for p in local.placements : merge(p, { name = google_compute_resource_policy.compact["${p.zone}/${p.family}"].name })
  ]

  depends_on = [google_compute_subnetwork.this, google_compute_subnetwork.gpudirect, google_compute_firewall.gpudirect, time_sleep.accounts]
}
