package placement

const (
	bytesPerGiB = 1 << 30
	// natUSDPerGiB is Cloud NAT's, in either direction.
	natUSDPerGiB = 0.045
)

// TransferUSD is what it costs to move bytes between the buckets and a region.
func (m Market) TransferUSD(region string, bytes int64) float64 {
	if len(m.Regions) == 0 {
		return 0
	}
	return float64(bytes) / bytesPerGiB * routeBetween(m.Regions[0], region).usdPerGB
}

// NATUSD is what the NAT charges for bytes to or from the internet.
func NATUSD(bytes int64) float64 { return float64(bytes) / bytesPerGiB * natUSDPerGiB }
