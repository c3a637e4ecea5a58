source "googlecompute" "mayfly" {
  project_id              = var.project_id
  zone                    = var.zone
  source_image            = local.source_image
  source_image_project_id = ["ubuntu-os-cloud"]

  # The disk gets the same name, by which "mayfly image clean" finds both.
  instance_name = var.vm_name

  machine_type = "e2-standard-4"
  disk_type    = "pd-balanced"
  # No VM can boot from a smaller disk, so this must not pass the instance templates' size.
  disk_size = 100
  labels    = { mayfly-image-build = "true" }
  # Compute deletes the VM even if Packer is killed, though not its disk.
  max_run_duration_in_seconds = 7200
  instance_termination_action = "DELETE"

  disable_default_service_account = var.service_account == ""
  service_account_email           = var.service_account
  scopes                          = ["https://www.googleapis.com/auth/cloud-platform"]

  subnetwork                = var.subnetwork
  omit_external_ip          = true
  use_internal_ip           = true
  use_iap                   = true
  use_os_login              = var.use_os_login
  ssh_username              = "packer"
  ssh_timeout               = "10m"
  ssh_clear_authorized_keys = true

  image_name              = "mayfly-${formatdate("YYYYMMDD-hhmmss", timestamp())}"
  image_family            = "mayfly"
  image_description       = "Mayfly worker: ${local.source_image} with NVIDIA driver ${local.versions.NVIDIA_DRIVER_VERSION}"
  image_guest_os_features = ["GVNIC", "UEFI_COMPATIBLE", "VIRTIO_SCSI_MULTIQUEUE"]
  # This also limits the wait for the image, which can outlast the default of five minutes.
  state_timeout = "30m"
}

build {
  sources = ["source.googlecompute.mayfly"]

  provisioner "shell" {
    inline = ["mkdir /tmp/mayfly"]
  }

  provisioner "file" {
    sources     = ["${path.root}/boot", "${path.root}/files"]
    destination = "/tmp/mayfly/"
  }

  provisioner "shell" {
    execute_command = "sudo env {{ .Vars }} bash {{ .Path }}"
    environment_vars = concat(
      ["DEBIAN_FRONTEND=noninteractive", "UPLOADS=/tmp/mayfly", "PREPULL_IMAGES=${join(" ", var.prepull_images)}"],
      [for name, version in local.versions : "${name}=${version}"],
    )
    scripts = [
      "${path.root}/provision/stop-updates.sh",
      "${path.root}/provision/tools.sh",
      "${path.root}/provision/uv.sh",
      "${path.root}/provision/nvidia.sh",
      "${path.root}/provision/docker-settings.sh",
      "${path.root}/provision/docker.sh",
      "${path.root}/provision/gcsfuse.sh",
      "${path.root}/provision/boot.sh",
      "${path.root}/provision/prepull.sh",
      "${path.root}/provision/seal.sh",
    ]
  }
}
