package watch

import (
	"archive/zip"
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// What Python makes of {"1": [a, b], "lr": 0.5}, where a and b refer to records as torch.save does.
// The key of b comes from the memo, as the text has been seen before.
var pickles = map[string]string{
	"protocol 2": "\x80\x02}q\x00(X\x01\x00\x00\x001q\x01]q\x02((X\x07\x00\x00\x00storageq\x03ccollections\x0aOrderedDict\x0aq\x04X\x01\x00\x00\x000q\x05X\x03\x00\x00\x00" +
		"cpuq\x06M,\x01tq\x07Q(h\x03h\x04h\x01h\x06M,\x01tq\x08QeX\x02\x00\x00\x00lrq\x09G?\xe0\x00\x00\x00\x00\x00\x00u.",
	"protocol 4": "\x80\x04\x95c\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x011\x94]\x94((\x8c\x07storage\x94\x8c\x0bcollections\x94\x8c\x0bOrderedDict\x94\x93\x94\x8c\x010\x94\x8c\x03" +
		"cpu\x94M,\x01t\x94Q(h\x03h\x06h\x01h\x08M,\x01t\x94Qe\x8c\x02lr\x94G?\xe0\x00\x00\x00\x00\x00\x00u.",
}

func TestASaveThatAnExceptionEndedIsNotWhole(t *testing.T) {
	records := []string{"data.pkl", "data/0", "data/1"}
	for protocol, pickle := range pickles {
		for written := range len(records) + 1 {
			var file bytes.Buffer
			archive := zip.NewWriter(&file)
			for _, name := range slices.Concat(records[:written], []string{"version", "byteorder", ".data/serialization_id"}) {
				member, err := archive.CreateHeader(&zip.FileHeader{Name: "step-1/" + name})
				require.NoError(t, err)
				_, err = io.WriteString(member, pickle)
				require.NoError(t, err)
			}
			require.NoError(t, archive.Close())
			assert.Equal(t, written == len(records), wholeTorch(bytes.NewReader(file.Bytes()), int64(file.Len())), "%s, %d records", protocol, written)
		}
		for end := range len(pickle) {
			assert.Subset(t, []string{"0", "1"}, storageKeys([]byte(pickle[:end])), "a pickle that is cut short")
		}
	}
}
