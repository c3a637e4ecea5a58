package protocol

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
)

// LessonPrefix holds an empty object for each lesson, in the control bucket. Its name says all, so one
// listing reads every lesson, and no name is written twice.
const LessonPrefix = "lessons/"

// LessonsFrom is where a listing finds the lessons that still count at a time.
func LessonsFrom(at time.Time) string { return fmt.Sprintf("%s%011d/", LessonPrefix, at.Unix()) }

// LessonName sorts by when the lesson stops counting.
func LessonName(l placement.Lesson) string {
	return fmt.Sprintf("%s%s/%d/%s", LessonsFrom(l.Until), l.Kind, l.Lived/time.Second, l.Offer)
}

// ParseLesson reads what LessonName wrote.
func ParseLesson(name string) (placement.Lesson, bool) {
	words := strings.SplitN(strings.TrimPrefix(name, LessonPrefix), "/", 4)
	if len(words) < 4 {
		return placement.Lesson{}, false
	}
	until, untilErr := strconv.ParseInt(words[0], 10, 40)
	lived, livedErr := strconv.ParseUint(words[2], 10, 25)
	lesson := placement.Lesson{Offer: words[3], Kind: placement.LessonKind(words[1]), Lived: time.Duration(lived) * time.Second, Until: time.Unix(until, 0).UTC()}
	return lesson, untilErr == nil && livedErr == nil
}
