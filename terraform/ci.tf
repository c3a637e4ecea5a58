# Keyless sign-in. Repositories are matched by ID, because a stranger can take a name that was given up.

locals {
  # A repository keeps its ID when it is given to another owner, so the owner must match too. GitHub's names ignore case.
  github_ids_by_owner = { for name, id in var.github_repositories : lower(split("/", name)[0]) => id... }
  github_owner_checks = merge(
    { for owner in keys(local.github_ids_by_owner) : owner => "assertion.repository_owner.lowerAscii() == ${jsonencode(owner)}" },
    { for owner, id in var.github_owners : lower(owner) => "assertion.repository_owner_id == ${jsonencode(id)}" },
  )

  ci_platforms = {
    github = {
      issuer       = "https://token.actions.githubusercontent.com"
      id_claim     = "repository_id"
      run_claim    = "run_id"
      repositories = var.github_repositories
      condition = join(" || ", [
        for owner, ids in local.github_ids_by_owner :
        "(assertion.repository_id in ${jsonencode(ids)} && ${local.github_owner_checks[owner]})"
      ])
    }
    gitlab = {
      issuer       = "https://gitlab.com"
      id_claim     = "project_id"
      run_claim    = "job_id"
      repositories = var.gitlab_repositories

      # In a merge request, project_id is where the branch is, and job_project_id is where the job runs. With the
      # first alone, a project that a named fork contributes to could sign in; with the second alone, anyone's fork.
      condition = "assertion.project_id in ${jsonencode(values(var.gitlab_repositories))} && assertion.job_project_id == assertion.project_id"
    }
  }
  used_ci_platforms = { for name, platform in local.ci_platforms : name => platform if length(platform.repositories) > 0 }

  ci_members = merge([
    for name, platform in local.used_ci_platforms : {
      # Keyed by ID: after a rename, removing the old key would revoke the new key's grant too.
      for id in distinct(values(platform.repositories)) :
      "${name}:${id}" => "principalSet://iam.googleapis.com/${google_iam_workload_identity_pool.ci[0].name}/attribute.repository/${name}-${id}"
    }
  ]...)
}

resource "google_iam_workload_identity_pool" "ci" {
  count = length(local.used_ci_platforms) > 0 ? 1 : 0

  project                   = var.project_id
  workload_identity_pool_id = "${local.prefix}-${local.fresh_suffix}"
  display_name              = "Mayfly ${var.name}"

  lifecycle {
    ignore_changes = [workload_identity_pool_id]
  }

  depends_on = [time_sleep.apis]
}

resource "google_iam_workload_identity_pool_provider" "ci" {
  for_each = local.used_ci_platforms

  project                            = var.project_id
  workload_identity_pool_id          = google_iam_workload_identity_pool.ci[0].workload_identity_pool_id
  workload_identity_pool_provider_id = "${each.key}-${local.fresh_suffix}"
  display_name                       = each.key

  # The issuer signs tokens for all its customers. Only this keeps the others out.
  attribute_condition = each.value.condition

  attribute_mapping = {
    # The token's own subject holds the branch's name, and can pass the limit of 127 bytes.
    "google.subject"       = "'${each.key}-' + assertion.${each.value.id_claim} + '-' + assertion.${each.value.run_claim}"
    "attribute.repository" = "'${each.key}-' + assertion.${each.value.id_claim}"
  }

  oidc {
    issuer_uri = each.value.issuer
  }

  lifecycle {
    ignore_changes = [workload_identity_pool_provider_id]
  }
}
