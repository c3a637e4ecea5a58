locals {
  functions = { submit = module.submit, watch = module.watch, recheck = module.recheck, sweep = module.sweep }

  function_settings = {
    project_id         = var.project_id
    region             = local.home_region
    prefix             = local.prefix
    labels             = local.labels
    source_bucket      = google_storage_bucket_object.source.bucket
    source_object      = google_storage_bucket_object.source.name
    source_generation  = google_storage_bucket_object.source.generation
    build_account_path = local.account_paths.build
    controller_email   = local.emails.controller
    deployment         = module.deployment.json
    runtime            = var.function_runtime
  }
}

# Named by its content, so that new source is a new object, which rebuilds the functions.
resource "google_storage_bucket_object" "source" {
  bucket       = module.storage.control_bucket
  name         = "source/${filesha256(var.source_zip)}.zip"
  source       = var.source_zip
  content_type = "application/zip"
}

# A region's first function makes a bucket and a repository that all share. The others wait, so as not to race it.
module "submit" {
  source = "./modules/function"

  entry_point = "submit"
  shared      = local.function_settings

  depends_on = [time_sleep.grants]
}

module "watch" {
  source = "./modules/function"

  entry_point = "watch"
  shared      = local.function_settings

  depends_on = [module.submit]
}

# Apart from watch, whose instances its waiting would else fill.
module "recheck" {
  source = "./modules/function"

  entry_point = "recheck"
  shared      = local.function_settings

  depends_on = [module.submit]
}

module "sweep" {
  source = "./modules/function"

  entry_point = "sweep"
  shared      = local.function_settings

  depends_on = [module.submit]
}
