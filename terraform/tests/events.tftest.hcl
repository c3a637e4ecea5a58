mock_provider "google" {}

variables {
  project_id = "acme-gpu"
  name       = "main"
}

run "subscriptions" {
  command = plan

  module {
    source = "./modules/subscriptions"
  }

  variables {
    topics       = { for purpose in ["submit", "operator", "hints", "rechecks", "sweep", "dead-letter"] : purpose => "projects/acme-gpu/topics/mayfly-main-${purpose}" }
    endpoints    = { submit = "https://submit.invalid", watch = "https://watch.invalid", recheck = "https://recheck.invalid", sweep = "https://sweep.invalid" }
    push_account = "mayfly-main-push@acme-gpu.iam.gserviceaccount.com"
    backoff      = { minimum = "10s", maximum = "120s" }
  }

  assert {
    condition     = alltrue([for s in concat(values(google_pubsub_subscription.push), [google_pubsub_subscription.dead_letter]) : s.expiration_policy[0].ttl == ""])
    error_message = "A subscription would be deleted after 31 idle days."
  }

  assert {
    condition     = alltrue([for s in google_pubsub_subscription.push : s.ack_deadline_seconds > 300])
    error_message = "A push would time out before its function does."
  }

  assert {
    condition     = alltrue([for s in google_pubsub_subscription.push : s.retry_policy[0].minimum_backoff == "10s" && s.dead_letter_policy[0].max_delivery_attempts >= 20])
    error_message = "A short outage would dead-letter messages."
  }

  assert {
    condition     = alltrue([for s in google_pubsub_subscription.push : s.dead_letter_policy[0].dead_letter_topic == google_pubsub_subscription.dead_letter.topic])
    error_message = "Dead letters would vanish."
  }

  assert {
    condition     = alltrue([for s in google_pubsub_subscription.push : s.push_config[0].oidc_token[0].service_account_email == var.push_account])
    error_message = "A push must carry the push account's token."
  }

  assert {
    condition     = google_pubsub_subscription.push["watch"].name == "mayfly-main-hints" && google_pubsub_subscription.push["watch"].push_config[0].push_endpoint == "https://watch.invalid"
    error_message = "Hints must reach watch."
  }

  assert {
    condition     = google_pubsub_subscription.push["recheck"].name == "mayfly-main-rechecks" && google_pubsub_subscription.push["recheck"].push_config[0].push_endpoint == "https://recheck.invalid"
    error_message = "Rechecks must have a subscription and a function to themselves."
  }

  assert {
    condition     = google_pubsub_subscription.push["operator"].name == "mayfly-main-operator" && google_pubsub_subscription.push["operator"].push_config[0].push_endpoint == "https://submit.invalid"
    error_message = "Operators' messages must reach submit, under the name that it trusts."
  }
}

run "notification" {
  command = plan

  module {
    source = "./modules/notification"
  }

  variables {
    bucket = "data"
    topic  = "projects/acme-gpu/topics/mayfly-main-hints"
  }

  assert {
    condition     = google_storage_notification.signals.object_name_prefix == "signals/" && one(google_storage_notification.signals.event_types) == "OBJECT_FINALIZE"
    error_message = "Only a new report may wake the controller."
  }
}
