//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/controllers/certs"
	"github.com/fusebox-operator/fusebox/internal/operator"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	startTimeout       = 2 * time.Minute
	operatorKubeconfig = "operator.kubeconfig"
	// image is never pulled.
	image = "fusebox.local/none"
	// Linux gives all of 127.0.0.0/8 to loopback, so anyone can listen on these cluster IPs.
	serviceRange = "127.96.0.0/24"
)

func clusterIP(service int) string { return fmt.Sprint("127.96.0.", 10+service) }

// cluster is an API server and etcd, with an administrator's client.
type cluster struct {
	client.Client
	env  *envtest.Environment
	pods int
}

func startCluster(root, folder string) (*cluster, error) {
	c := &cluster{env: &envtest.Environment{
		UseExistingCluster: new(false), ControlPlaneStartTimeout: startTimeout, ControlPlaneStopTimeout: startTimeout,
		CRDInstallOptions: envtest.CRDInstallOptions{Paths: []string{filepath.Join(root, "config/crd")}, MaxTime: startTimeout},
	}}
	c.env.ControlPlane.GetAPIServer().Configure().Set("service-cluster-ip-range", serviceRange)
	config, err := c.env.Start()
	if err == nil {
		c.Client, err = client.New(config, client.Options{})
	}
	if err == nil {
		err = errors.Join(c.install(root, folder), os.WriteFile(filepath.Join(folder, "kubeconfig"), c.env.KubeConfig, 0o600))
	}
	if err != nil {
		return nil, errors.Join(err, c.env.Stop())
	}
	return c, nil
}

// install applies the shipped rights, and gives the operator those alone.
func (c *cluster) install(root, folder string) error {
	admin, err := c.env.AddUser(envtest.User{Name: "installer", Groups: []string{"system:masters"}}, nil)
	if err != nil {
		return err
	}
	kubectl, err := admin.Kubectl()
	if err != nil {
		return err
	}
	for _, args := range [][]string{
		{"apply", "-f", filepath.Join(root, "config/operator/namespace.yaml")},
		{"apply", "-k", filepath.Join(root, "config/rbac")},
		{"create", "serviceaccount", "default"},
	} {
		if _, stderr, err := kubectl.Run(args...); err != nil {
			printed, _ := io.ReadAll(stderr)
			return fmt.Errorf("kubectl %v: %w: %s", args, err, printed)
		}
	}
	user, err := c.env.AddUser(envtest.User{Name: "system:serviceaccount:" + operator.Namespace + ":" + operator.Name}, nil)
	if err != nil {
		return err
	}
	kubeconfig, err := user.KubeConfig()
	return errors.Join(err, os.WriteFile(filepath.Join(folder, operatorKubeconfig), kubeconfig, 0o600))
}

// awaitCA returns what the webhook would have put into each pod.
func (c *cluster) awaitCA(ctx context.Context) (bundle string, err error) {
	var secret corev1.Secret
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		return c.Get(ctx, client.ObjectKey{Namespace: operator.Namespace, Name: certs.SecretName}, &secret) == nil, nil
	})
	var stored struct {
		Authorities []struct{ Certificate string }
	}
	if err := errors.Join(err, json.Unmarshal(secret.Data[certs.SecretKey], &stored)); err != nil {
		return "", fmt.Errorf("reading the operator's CA: %w", err)
	}
	for _, authority := range stored.Authorities {
		bundle += authority.Certificate
	}
	return bundle, nil
}

func (c *cluster) createService(ctx context.Context, name, address string) error {
	at := netip.MustParseAddrPort(address)
	return c.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: corev1.ServiceSpec{
			ClusterIP: at.Addr().String(), Selector: map[string]string{"app": name},
			Ports: []corev1.ServicePort{{Name: "http", Port: int32(at.Port())}},
		},
	})
}

// createPod does the parts of a ReplicaSet, the webhook and the kubelet, and returns the pod's token.
func (c *cluster) createPod(ctx context.Context, app, name string) (token string, err error) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"app": app, v1alpha1.LabelInjected: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: app, UID: "none",
				Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			ServiceAccountName: "default",
			InitContainers: []corev1.Container{{Name: v1alpha1.ProxyContainer, Image: image},
				{Name: v1alpha1.CaptureContainer, Image: image}},
			Containers: []corev1.Container{{Name: app, Image: image}},
		},
	}
	if err := c.Create(ctx, pod); err != nil {
		return "", err
	}
	c.pods++
	ip := fmt.Sprint("127.97.0.", c.pods)
	pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = corev1.PodRunning, ip, []corev1.PodIP{{IP: ip}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: app, Ready: true,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: []string{spec.TokenAudience}, ExpirationSeconds: new(int64(30 * 24 * time.Hour / time.Second)),
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: name, UID: pod.UID},
	}}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}
	err = errors.Join(c.Status().Update(ctx, pod), c.SubResource("token").Create(ctx, account, request))
	return request.Status.Token, err
}
