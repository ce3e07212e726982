"""What convolution and pooling share: sliding windows of one, two or three sides."""
