resource "google_cloudfunctions2_function" "this" {
  project  = var.shared.project_id
  location = var.shared.region
  name     = "${var.shared.prefix}-${var.entry_point}"
  labels   = var.shared.labels

  build_config {
    runtime         = var.shared.runtime
    entry_point     = var.entry_point
    service_account = var.shared.build_account_path

    # The functions reach Storage through its JSON API, so its client's gRPC routing need not be compiled.
    environment_variables = { GOFLAGS = "-tags=disable_grpc_modules" }

    source {
      storage_source {
        bucket = var.shared.source_bucket
        object = var.shared.source_object

        # Left out, the provider sends the old generation with an upgrade's new object.
        generation = var.shared.source_generation
      }
    }
  }

  service_config {
    service_account_email          = var.shared.controller_email
    ingress_settings               = "ALLOW_INTERNAL_ONLY"
    all_traffic_on_latest_revision = true
    timeout_seconds                = 300
    available_memory               = "512Mi"
    min_instance_count             = 0
    max_instance_count             = 10

    # Handlers mostly wait for Compute. Serving several at once needs a whole CPU.
    available_cpu                    = "1"
    max_instance_request_concurrency = 16

    environment_variables = { MAYFLY_DEPLOYMENT = var.shared.deployment }
  }
}
