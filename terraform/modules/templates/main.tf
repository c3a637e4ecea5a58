locals {
  prefix  = "mayfly-${var.name}"
  catalog = jsondecode(file("${path.module}/../../../internal/core/placement/catalog.json"))

  offers = flatten([
    for machine in local.catalog.machines : [
      for region in var.regions :
      { region = region, family = machine.family, machine_type = machine.type, disk_type = try(machine.boot_disk, "pd-balanced") }
      if contains(keys(machine.regions), region)
    ]
  ])
  offers_by_template = { for offer in local.offers : "${offer.region}/${offer.family}" => offer... }

  # Any type of the family will do: the controller sets the type, the GPUs, the notice and the run limit.
  templates = {
    for key, offers in local.offers_by_template : key => merge(offers[0], { suffix = "", networks = [local.prefix], metadata = {} })
  }

  # The family's last type is its largest, and only that has the extra interfaces.
  group_templates = {
    for key, template in local.templates : "${key}/group" => merge(reverse(local.offers_by_template[key])[0], {
      suffix   = "-group"
      networks = concat(template.networks, lookup(var.extra_networks, template.family, []))

      # Not in resource_policies: a request cannot take a policy off, and a reserved VM must go without.
      metadata = {
        for p in var.placement_policies : "mayfly-placement-${p.zone}" => "projects/${var.project_id}/regions/${p.region}/resourcePolicies/${p.name}"
        if p.family == template.family && p.region == template.region
      }
    })
    if contains(concat(keys(var.extra_networks), var.placement_policies[*].family), template.family)
  }
}

resource "google_compute_instance_template" "this" {
  for_each = merge(local.templates, local.group_templates)

  # Each new template gets a new name, as with name_prefix, but one that the plan knows. With unknown
  # names, the provider fails every upgrade of the functions with "inconsistent final plan".
  name = join("-", [
    trimsuffix(substr("${local.prefix}-${each.value.family}-${each.value.region}${each.value.suffix}", 0, 52), "-"),
    substr(sha256("${each.key} ${plantimestamp()}"), 0, 10),
  ])

  project      = var.project_id
  region       = each.value.region
  description  = "Mayfly's ${each.value.family} VMs in ${each.value.region}"
  machine_type = each.value.machine_type
  labels       = { mayfly-deployment = var.name, managed-by = "mayfly" }

  metadata = merge(each.value.metadata, {
    startup-script         = "#!/bin/sh\nsystemctl start mayfly-agent\n"
    mayfly-agent-url       = var.agent.url
    mayfly-agent-sha256    = var.agent.sha256
    enable-oslogin         = "TRUE"
    block-project-ssh-keys = "TRUE"
  })

  # A3 refuses pd-standard. The newest families take only Hyperdisk, which the oldest refuse.
  disk {
    boot         = true
    auto_delete  = true
    type         = "PERSISTENT"
    source_image = var.image
    disk_type    = each.value.disk_type
    disk_size_gb = 100
  }

  dynamic "network_interface" {
    for_each = each.value.networks

    content {
      nic_type   = "GVNIC"
      network    = "https://www.googleapis.com/compute/v1/projects/${var.project_id}/global/networks/${network_interface.value}"
      subnetwork = "https://www.googleapis.com/compute/v1/projects/${var.project_id}/regions/${each.value.region}/subnetworks/${network_interface.value}"

      # An empty block asks for an address that comes and goes with the VM.
      dynamic "access_config" {
        for_each = var.public_addresses && network_interface.key == 0 ? [true] : []

        content {}
      }
    }
  }

  scheduling {
    provisioning_model  = "SPOT"
    preemptible         = true
    automatic_restart   = false
    on_host_maintenance = "TERMINATE"

    # The default, STOP, leaves the disk billing.
    instance_termination_action = "DELETE"
  }

  # Secret Manager accepts no narrower scope. The account's roles set the limits.
  service_account {
    email  = var.worker_account
    scopes = ["https://www.googleapis.com/auth/cloud-platform"]
  }

  # The functions use the old template until they are told of the new one.
  lifecycle {
    create_before_destroy = true
    ignore_changes        = [name]
  }
}
