package spec

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/placement"
)

// GPU is a model and how many of it, written H100:8.
type GPU struct {
	Model string
	Count int
}

var gpuPattern = regexp.MustCompile(`^(.+?)(?:\s*[:xX*]\s*(\d{1,4}))?$`)

func (g GPU) String() string {
	if g.Model == placement.NoGPU {
		return g.Model
	}
	return fmt.Sprintf("%s:%d", g.Model, g.Count)
}

// MarshalText writes the form that a job file uses.
func (g GPU) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads the form only. Whether such a GPU is for sale is checked apart, so that a
// stored job still opens after its GPU has left the catalog.
func (g *GPU) UnmarshalText(text []byte) error {
	parts := gpuPattern.FindStringSubmatch(strings.TrimSpace(string(text)))
	if parts == nil {
		return fmt.Errorf("%q is not a GPU; write a model and a count, such as H100:8", text)
	}
	*g = GPU{Model: strings.ToUpper(parts[1]), Count: 1}
	if strings.EqualFold(g.Model, placement.NoGPU) {
		*g = GPU{Model: placement.NoGPU}
	}
	if parts[2] != "" {
		g.Count, _ = strconv.Atoi(parts[2]) // The pattern admits digits only.
	}
	return nil
}

// Size is a number of gigabytes. As in Compute, a gigabyte is 2^30 bytes.
type Size int

var (
	sizePattern = regexp.MustCompile(`^(?i)(\d{1,9}(?:\.\d+)?)\s*(?:([mgt])(?:i?b?))?\+?$`)
	gigabytesIn = map[string]float64{"m": 1.0 / 1024, "g": 1, "": 1, "t": 1024}
)

func (s Size) String() string { return fmt.Sprintf("%dGB", int(s)) }

// MarshalText writes the form that a job file uses.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads 500GB, 2 TB or a bare number of gigabytes, rounding up.
func (s *Size) UnmarshalText(text []byte) error {
	parts := sizePattern.FindStringSubmatch(strings.TrimSpace(string(text)))
	if parts == nil {
		return fmt.Errorf("%q is not a size; write it like 500GB or 2TB", text)
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // The pattern admits numbers only.
	*s = Size(math.Ceil(number * gigabytesIn[strings.ToLower(parts[2])]))
	return nil
}

// Duration is a length of time, written 90m, 30h or 2d.
type Duration time.Duration

var daysPattern = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)d(.*)$`)

// String drops the zero minutes and seconds that time.Duration prints.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText writes the form that a job file uses.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads Go's durations, and days.
func (d *Duration) UnmarshalText(text []byte) error {
	if parsed, err := time.ParseDuration(string(text)); err == nil {
		*d = Duration(parsed)
		return nil
	}
	rest := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	var days float64
	if parts := daysPattern.FindStringSubmatch(rest); parts != nil {
		days, _ = strconv.ParseFloat(parts[1], 64) // The pattern admits numbers only.
		rest = "0s" + parts[2]
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil {
		return fmt.Errorf("%q is not a duration; give a unit, as in 90s, 45m, 30h or 2d", text)
	}
	*d = Duration(parsed + time.Duration(days*float64(24*time.Hour)))
	return nil
}

// ObjectURL is a gs:// address: one object, or everything under a prefix.
type ObjectURL struct {
	Bucket string
	Name   string
}

var objectURLPattern = regexp.MustCompile(`^gs://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(?:/([^\r\n]*))?$`)

// ParseObjectURL reads gs://bucket/name.
func ParseObjectURL(text string) (ObjectURL, error) {
	parts := objectURLPattern.FindStringSubmatch(text)
	if parts == nil || slices.Contains(strings.Split(parts[2], "/"), "..") {
		return ObjectURL{}, fmt.Errorf("%q is not a Cloud Storage address; write it like gs://bucket/path", text)
	}
	return ObjectURL{Bucket: parts[1], Name: parts[2]}, nil
}

func (u ObjectURL) String() string { return "gs://" + u.Bucket + "/" + u.Name }
