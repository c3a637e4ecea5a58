mock_provider "google" {}
mock_provider "time" {}

variables {
  project_id = "acme-gpu"
  regions    = ["us-central1", "europe-west4"]

  # Only their checksums matter.
  source_zip   = "versions.tf"
  agent_binary = "outputs.tf"
}

run "a_name_too_long_for_an_account" {
  command = plan

  variables {
    name = "thirteen-long"
  }

  expect_failures = [var.name]
}

run "a_name_in_capitals" {
  command = plan

  variables {
    name = "Main"
  }

  expect_failures = [var.name]
}

run "a_project_with_a_domain" {
  command = plan

  variables {
    project_id = "example.com:gpu"
  }

  expect_failures = [var.project_id]
}

run "a_region_outside_the_catalog" {
  command = plan

  variables {
    regions = ["us-central1", "us-central1-a"]
  }

  expect_failures = [var.regions]
}

run "no_region" {
  command = plan

  variables {
    regions = []
  }

  expect_failures = [var.regions]
}

run "a_missing_bundle" {
  command = plan

  variables {
    source_zip   = "absent.zip"
    agent_binary = "absent"
  }

  expect_failures = [var.source_zip, var.agent_binary]
}

run "a_bare_image_name" {
  command = plan

  variables {
    image = "mayfly"
  }

  expect_failures = [var.image]
}

run "members_that_are_public_or_untyped" {
  command = plan

  variables {
    viewers    = ["allUsers"]
    submitters = ["ada@example.com"]
    operators  = ["allAuthenticatedUsers"]
  }

  expect_failures = [var.viewers, var.submitters, var.operators]
}

run "dependencies_in_the_wrong_form" {
  command = plan

  variables {
    readable_buckets      = ["gs://corpus"]
    readable_secrets      = ["token/versions/1"]
    readable_repositories = ["training"]
  }

  expect_failures = [var.readable_buckets, var.readable_secrets, var.readable_repositories]
}

run "repositories_without_ids" {
  command = plan

  variables {
    github_repositories = { "acme/models" = "*" }
    gitlab_repositories = { "acme/models" = "" }
  }

  expect_failures = [var.github_repositories, var.gitlab_repositories]
}

run "owners_and_runtimes_that_cannot_work" {
  command = plan

  variables {
    github_repositories = { models = "11" }
    function_runtime    = "go125"
  }

  expect_failures = [var.github_repositories, var.function_runtime]
}

run "an_owner_of_no_repository" {
  command = plan

  variables {
    github_repositories = { "acme/models" = "11" }
    github_owners       = { acne = "5" }
  }

  expect_failures = [var.github_owners]
}

run "the_longest_names_fit" {
  command = plan

  variables {
    project_id          = "a-project-of-thirty-characters"
    name                = "twelve-chars"
    regions             = ["northamerica-northeast1", "northamerica-northeast2"]
    github_repositories = { "acme/models" = "1" }
    compact_placement   = ["g2-standard"]
  }

  assert {
    condition     = alltrue([for policy in google_compute_resource_policy.compact : length(policy.name) <= 63])
    error_message = "A placement policy's name is too long."
  }

  assert {
    condition     = alltrue([for region, names in module.templates.group_names : length(names["g2-standard"]) <= 63 && names["g2-standard"] != module.templates.names[region]["g2-standard"]])
    error_message = "A group template's name is too long, or was shortened to the ordinary one's."
  }

  assert {
    condition     = alltrue([for bucket in local.buckets : length(bucket) <= 63])
    error_message = "A bucket's name is too long."
  }

  assert {
    condition     = alltrue([for account in google_service_account.this : length(account.account_id) <= 30])
    error_message = "An account's ID is too long."
  }

  assert {
    condition     = length(google_iam_workload_identity_pool.ci[0].workload_identity_pool_id) <= 32
    error_message = "The pool's ID is too long."
  }

  assert {
    condition     = alltrue(flatten([for names in module.templates.names : [for name in names : can(regex("^[a-z][a-z0-9-]{0,61}[a-z0-9]$", name))]]))
    error_message = "Compute would refuse a template's name."
  }

  assert {
    condition     = module.templates.names["northamerica-northeast1"]["g2-standard"] != module.templates.names["northamerica-northeast2"]["g2-standard"]
    error_message = "Shortening gave two templates one name."
  }
}

run "a_reservation_outside_the_regions" {
  command = plan

  variables {
    reservations = [{ name = "train", zone = "us-east4-a", machine_type = "a3-highgpu-8g" }]
  }

  expect_failures = [var.reservations]
}

run "a_rate_for_an_unknown_capacity" {
  command = plan

  variables {
    rates = [{ machine_type = "a3-highgpu-8g", capacity = "standard", usd_per_hour = 40 }]
  }

  expect_failures = [var.rates]
}

run "reservations_and_rates_reach_the_functions" {
  command = plan

  variables {
    reservations = [{ name = "train", zone = "europe-west4-b", machine_type = "a3-highgpu-8g", bound = true }]
    rates        = [{ machine_type = "a3-highgpu-8g", capacity = "flex", usd_per_hour = 40 }]
  }

  assert {
    condition     = jsondecode(output.deployment).reservations[0].bound && jsondecode(output.deployment).rates[0].usd_per_hour == 40
    error_message = "The functions would not know of them."
  }
}

run "caps_reach_the_functions" {
  command = plan

  variables {
    caps = { gpus = 64, label = "client", label_required = true, each = { monthly_usd = 99.5 }, values = { acme = { gpus = 32 } } }
  }

  assert {
    condition     = jsondecode(output.deployment).caps == { gpus = 64, label = "client", label_required = true, each = { monthly_usd = 99.5 }, values = { acme = { gpus = 32 } } }
    error_message = "The description must hold what is set, and nothing else."
  }
}

run "families_that_cannot_take_the_options" {
  command = plan

  variables {
    compact_placement  = ["n1-t4"]
    gpudirect_networks = ["a2-highgpu"]
  }

  expect_failures = [var.compact_placement, var.gpudirect_networks]
}

run "options_for_a_family_that_no_region_sells" {
  command = plan

  variables {
    regions            = ["europe-west2"]
    compact_placement  = ["a3-highgpu"]
    gpudirect_networks = ["a3-highgpu"]
  }

  expect_failures = [var.compact_placement, var.gpudirect_networks]
}
