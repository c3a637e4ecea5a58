package watch

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxPointer bounds a file that does nothing but name a checkpoint, and maxNote one that is searched for such names.
	maxPointer = 4096
	maxNote    = 1 << 20
)

var (
	// word is a run of what a checkpoint's name may be made of.
	word = regexp.MustCompile(`[\pL\pN_.=+-]+`)
	// bestStep is as JSON, YAML and the like give the number of the best checkpoint, and pickledBest as a pickle does.
	bestStep    = regexp.MustCompile(`(?i)best[a-z_]*["']?\s*[:=]\s*(\d+)\b`)
	bestLine    = regexp.MustCompile(`(?i).*best.*`)
	pickledBest = regexp.MustCompile(`best[a-z_]*`)
)

// pointsTo reports whether a link or a small file does nothing but name a save, or give its step.
func pointsTo(n *node, v *save) bool {
	text := n.target
	if n.isFile() && n.text && n.Size() <= maxPointer {
		content, _ := n.head(maxPointer) // Unread, it names nothing.
		text = strings.TrimSpace(string(content))
	}
	step, err := strconv.Atoi(text)
	if err == nil {
		return v.top.hasNumber && step == v.top.step && n.parent == v.top.parent
	}
	return text != "" && !strings.ContainsAny(text, "\n") && path.Base(text) == v.top.Name()
}

// superseded returns the earlier checkpoints of the newest one's series to which nothing refers. Each is true if it is
// shown to be a checkpoint and lies outside the output directory, so that no result can depend on it.
func (s *survey) superseded() map[*save]bool {
	newest := s.checkpoint
	if newest == nil || newest.rank < rankSeries {
		return nil
	}
	// The series of a copy, such as last.pt, is the one that was written with it.
	for _, v := range slices.Backward(s.saves) {
		if !newest.top.hasNumber && v.isFinished() && v.rank == newest.rank && v.top.hasStep && v.top.parent == newest.top.parent {
			newest = v
		}
	}
	earlier := filter(s.saves, func(v *save) bool {
		return v != newest && v != s.checkpoint && v.series != "" && v.top.kind == newest.top.kind && v.top.parent == newest.top.parent &&
			v.isFinished() && compareSaves(v, newest) < 0
	})
	if earlier == nil {
		return nil
	}
	mentions := s.mentions(earlier)
	found := map[*save]bool{}
	for _, v := range earlier {
		if mentions.hold(v) {
			continue
		}
		isCheckpoint := v.rank >= rankFramework || (v.top.hasStep && (v.rank == rankTensors || v.top.IsDir()))
		isPublished := v.top.isOutput || !s.checkpointsAreApart()
		if isCheckpoint || (!isPublished && v.rank == rankTensors) {
			found[v] = isCheckpoint && !isPublished
		}
	}
	return found
}

// mentions is what the job's files say that could name a checkpoint.
type mentions struct {
	words map[string]bool
	steps map[int]bool
	// pickles are searched as they are, as nothing marks the end of a name in them.
	pickles [][]byte
}

func (m *mentions) hold(v *save) bool {
	if m.steps[v.top.step] {
		return true
	}
	names := []*node{v.top}
	if !v.top.IsDir() {
		names = v.files
	}
	return slices.ContainsFunc(names, func(n *node) bool {
		return m.words[n.Name()] || m.words[strings.TrimSuffix(n.Name(), path.Ext(n.Name()))] && !n.IsDir() ||
			slices.ContainsFunc(m.pickles, func(pickle []byte) bool { return holdsName(pickle, n.Name()) })
	})
}

// holdsName does not take step-1 to be named by step-10.
func holdsName(data []byte, name string) bool {
	for found := true; found; {
		_, data, found = bytes.Cut(data, []byte(name))
		if found && (len(data) == 0 || data[0] < '0' || data[0] > '9') {
			return true
		}
	}
	return false
}

// mentions reads all that is not itself one of the earlier checkpoints.
func (s *survey) mentions(earlier []*save) *mentions {
	m := &mentions{words: map[string]bool{}, steps: map[int]bool{}}
	isEarlier, inCheckpoint := setOf(earlier), setOf(s.checkpoint.files)
	for _, n := range s.nodes {
		if n.IsDir() || isEarlier[n.save] || s.isLeftOut(n) {
			continue
		}
		if inCheckpoint[n] && (n.format == torchFormat || n.format == pickleFormat) {
			m.addPickle(n)
		}
		if n.said == nil {
			n.said = readMentions(n, inCheckpoint[n])
		}
		for _, name := range n.said.names {
			m.words[name] = true
		}
		for _, step := range n.said.steps {
			m.steps[step] = true
		}
	}
	return m
}

// said is what one version of a file says that could name a checkpoint.
type said struct {
	names []string
	steps []int
}

func readMentions(n *node, inCheckpoint bool) *said {
	text := []byte(n.target)
	// One of many numbered files is a result, and there may be too many to read.
	if n.isFile() && n.text && (inCheckpoint && n.Size() <= maxMetadata || n.Size() <= maxNote && n.kind == n.parent.kind+"/"+n.Name()) {
		text, _ = n.head(maxMetadata) // Unread, it names nothing.
	}
	// A log names every checkpoint, so only what it says of the best counts.
	if n.role == roleLog || n.isAppended() {
		text = bytes.Join(bestLine.FindAll(text, -1), []byte("\n"))
	}
	var found said
	if step, err := strconv.Atoi(string(bytes.TrimSpace(text))); err == nil {
		found.steps = append(found.steps, step)
	}
	for _, match := range bestStep.FindAllSubmatch(text, -1) {
		step, _ := strconv.Atoi(string(match[1])) // It is digits.
		found.steps = append(found.steps, step)
	}
	for _, name := range word.FindAll(text, -1) {
		// A bare number is a name only at the end of a path. Most are measures.
		if _, err := strconv.ParseFloat(string(name), 64); digits.Match(name) && (err != nil || n.isLink() || holdsName(text, "/"+string(name))) {
			found.names = append(found.names, string(name))
		}
	}
	return &found
}

func (m *mentions) addPickle(n *node) {
	pickle := pickleOf(n)
	if n.format == pickleFormat {
		pickle, _ = n.head(maxNote) // Unread, it names nothing.
	}
	m.pickles = append(m.pickles, pickle)
	for _, at := range pickledBest.FindAllIndex(pickle, -1) {
		// The key may be put in the memo before its value comes.
		for rest, tries := pickle[at[1]:], 0; len(rest) > 0 && tries < 6; rest, tries = rest[1:], tries+1 {
			if rest[0] == 'K' || rest[0] == 'M' || rest[0] == 'J' {
				argument, _ := cutArgument(rest[0], rest[1:])
				m.steps[int(littleEndian(argument))] = true
			}
		}
	}
}
