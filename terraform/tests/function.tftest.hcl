mock_provider "google" {}

run "function" {
  command = plan

  module {
    source = "./modules/function"
  }

  variables {
    entry_point = "watch"
    shared = {
      project_id         = "acme-gpu"
      region             = "us-central1"
      prefix             = "mayfly-main"
      labels             = {}
      source_bucket      = "control"
      source_object      = "source/0.zip"
      source_generation  = 1
      build_account_path = "projects/acme-gpu/serviceAccounts/build@acme-gpu.iam.gserviceaccount.com"
      controller_email   = "controller@acme-gpu.iam.gserviceaccount.com"
      deployment         = "{}"
      runtime            = "go127"
    }
  }

  assert {
    condition     = google_cloudfunctions2_function.this.name == "mayfly-main-watch" && google_cloudfunctions2_function.this.build_config[0].entry_point == "watch" && google_cloudfunctions2_function.this.build_config[0].runtime == "go127"
    error_message = "The function is misnamed, or ignores the runtime that was chosen."
  }

  assert {
    condition     = google_cloudfunctions2_function.this.build_config[0].service_account == var.shared.build_account_path
    error_message = "The default build account may have no roles."
  }

  assert {
    condition     = length(google_cloudfunctions2_function.this.event_trigger) == 0
    error_message = "Eventarc has no dead letters, and drops events after a day."
  }

  assert {
    condition     = google_cloudfunctions2_function.this.service_config[0].timeout_seconds == 300
    error_message = "The timeout must lie between the handler's deadline and the push's."
  }

  assert {
    condition     = google_cloudfunctions2_function.this.service_config[0].ingress_settings == "ALLOW_INTERNAL_ONLY"
    error_message = "Only Pub/Sub needs to reach a function."
  }

  assert {
    condition     = google_cloudfunctions2_function.this.service_config[0].min_instance_count == 0
    error_message = "A warm instance bills while idle."
  }

  assert {
    condition     = tonumber(google_cloudfunctions2_function.this.service_config[0].available_cpu) >= 1
    error_message = "Cloud Run refuses concurrency on part of a CPU."
  }

  assert {
    condition     = google_cloudfunctions2_function.this.service_config[0].environment_variables == tomap({ MAYFLY_DEPLOYMENT = "{}" })
    error_message = "The functions read one variable."
  }
}
