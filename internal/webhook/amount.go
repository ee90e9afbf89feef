package webhook

import (
	"errors"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// An amount of a resource is an int64: millicores of CPU, bytes of anything else.
const (
	unset = -1
	// maxAmount replaces any larger amount, so that sums and ratios cannot overflow.
	maxAmount = 1 << 50

	core = 1000
	mebi = 1 << 20
	gibi = 1 << 30
)

var (
	cpuText    = regexp.MustCompile(`^(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})\s*(m?)$`)
	memoryText = regexp.MustCompile(`^(\d{1,12}(?:\.\d{0,9})?|\.\d{1,9})\s*((?:[kmg]i?)?)b?$`)
	// Kubernetes reads "256m" as a quarter of a byte, which nobody means.
	memoryUnits = map[string]string{"k": "k", "m": "M", "g": "G", "ki": "Ki", "mi": "Mi", "gi": "Gi"}
)

func parseCPU(text string) (int64, error) {
	if parts := cpuText.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); parts != nil {
		q, err := resource.ParseQuantity(parts[1] + parts[2])
		if n := amountOf(corev1.ResourceCPU, q); err == nil && n >= 1 && n <= 64*core {
			return n, nil
		}
	}
	return 0, errors.New(`write from 1m to 64 cores, such as "250m" or "2"`)
}

func parseMemory(text string) (int64, error) {
	if parts := memoryText.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); parts != nil {
		q, err := resource.ParseQuantity(parts[1] + memoryUnits[parts[2]])
		if n := amountOf(corev1.ResourceMemory, q); err == nil && n >= minMemory && n <= 64*gibi {
			return n, nil
		}
	}
	return 0, errors.New(`write from 32Mi to 64Gi, such as "256Mi"`)
}

func amountOf(name corev1.ResourceName, q resource.Quantity) int64 {
	switch {
	case q.Cmp(quantityOf(name, maxAmount)) > 0:
		return maxAmount
	case name == corev1.ResourceCPU:
		return q.MilliValue()
	}
	return q.Value()
}

// amountIn returns the list's amount of a resource, or unset.
func amountIn(list corev1.ResourceList, name corev1.ResourceName) int64 {
	q, listed := list[name]
	if !listed {
		return unset
	}
	return amountOf(name, q)
}

func quantityOf(name corev1.ResourceName, amount int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	return *resource.NewQuantity(amount, resource.BinarySI)
}

func amountText(name corev1.ResourceName, amount int64) string {
	q := quantityOf(name, amount)
	return q.String()
}
