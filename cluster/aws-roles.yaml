# The IAM roles that cluster/aws.yaml names. Create them once an account:
#   aws cloudformation deploy --stack-name mce --template-file cluster/aws-roles.yaml \
#     --capabilities CAPABILITY_NAMED_IAM --parameter-overrides Bucket=YOUR_BUCKET
# The role that Ray would create cannot give workers a role, so they could not reach the bucket.
AWSTemplateFormatVersion: "2010-09-09"
Description: Roles for the head and the workers of an mce cluster
Parameters:
  Bucket:
    Type: String
    Description: The bucket that holds the results and the data
Resources:
  UseBucket:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref HeadRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetBucketLocation]
            Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}/*
  StartAndEndWorkers:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref HeadRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ec2:Describe*, ec2:RunInstances, ec2:CreateTags, ec2:TerminateInstances]
            Resource: "*"
          - Effect: Allow
            Action: iam:PassRole
            Resource: !GetAtt WorkerRole.Arn
          # An account's first spot request creates a role of EC2's own.
          - Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource: "*"
            Condition: {StringEquals: {iam:AWSServiceName: spot.amazonaws.com}}
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: mce-worker
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: mce-head
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: mce-worker, Roles: [!Ref WorkerRole]}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: mce-head, Roles: [!Ref HeadRole]}
