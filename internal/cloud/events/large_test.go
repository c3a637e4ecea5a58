package events

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALargePushIsReadWholeAndHoldsUpNoSmallOne(t *testing.T) {
	decode := func(size int) {
		data := bytes.Repeat([]byte("x"), size)
		message, err := DecodePush(strings.NewReader(fmt.Sprintf(`{"message":{"messageId":"1","data":"%s"}}`, base64.StdEncoding.EncodeToString(data))))
		require.NoError(t, err)
		require.Len(t, message.Data, size)
	}
	decode(usualPushBytes)
	largePush.Lock()
	defer largePush.Unlock()
	decode(usualPushBytes / 2)
}
