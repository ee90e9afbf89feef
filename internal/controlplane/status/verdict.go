package status

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// verdict is one condition. Its brief form fits kubectl's CAUSE column.
type verdict struct {
	status  metav1.ConditionStatus
	reason  string
	message string
	brief   string
}

func yes(reason, message string) verdict {
	return verdict{status: metav1.ConditionTrue, reason: reason, message: message}
}

func no(reason, brief, message string) verdict {
	return verdict{status: metav1.ConditionFalse, reason: reason, message: message, brief: brief}
}

func (v verdict) holds() bool { return v.status == metav1.ConditionTrue }
